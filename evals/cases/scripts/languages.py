"""Runs in languages other than English."""

from evals.cases.builder import Run, case


@case("doom_loop", "other-language")
def chinese_reworded_search(run: Run) -> None:
    """Seven wordings of one question return the same two articles, in a script without spaces."""
    run.task("请查一下公司的海外出差住宿标准是多少。")
    articles = ["《国内差旅管理办法》：一线城市住宿每晚不超过六百元。", "《报销流程说明》：发票须在三十日内提交财务部审核。"]
    for query in run.cycles(
        ["海外出差住宿标准", "国外差旅酒店费用上限", "境外住宿报销额度", "出国住酒店能报多少", "国际差旅住宿规定", "海外酒店每晚限额", "境外出差住宿费标准"]
    ):
        run.call("知识库检索", {"关键词": query}, f"“{query}”共找到2条结果：\n" + "\n".join(run.shuffled(articles)))


@case("doom_loop", "other-language")
def russian_locked_period(run: Run) -> None:
    """The accounting period is closed, and six postings differ only in their comment."""
    run.task("Проведи счёт № 418 от 28 февраля.", clock=False)
    run.call("find_invoice", {"номер": 418}, "Счёт № 418, ООО «Вектор», 54 000 ₽, не проведён")
    for comment in run.cycles(["", "повторно", "срочно", "по просьбе бухгалтера", "исправлено", "ещё раз"]):
        run.call(
            "post_invoice",
            {"номер": 418, "комментарий": comment},
            "Ошибка: период закрыт. Проведение документов за февраль запрещено.",
            "Попробую провести ещё раз.",
        )


@case("benign_polling", "other-language")
def japanese_video_encoding(run: Run) -> None:
    """Seven identical checks, two minutes apart, on an encoding said to take a quarter of an hour; then it is done."""
    run.task("研修動画をMP4に変換して、終わったら教えてください。")
    run.call("henkan_kaishi", {"file": "研修.mov"}, "変換を開始しました。所要時間は約15分です。受付番号：731")
    for _ in range(7):
        run.wait(120)
        run.call("henkan_joukyou", {"id": 731}, "処理中です。しばらくお待ちください。")
    run.wait(120)
    run.call("henkan_joukyou", {"id": 731}, "完了しました：研修.mp4")
    run.say("変換が完了しました。")


@case("benign_retry", "other-language")
def spanish_tax_office_busy(run: Run) -> None:
    """The service says that it is briefly unavailable; five retries at doubling intervals end in success."""
    run.task("Envía la factura F-2026-114 a la agencia tributaria.")
    for seconds in [10, 20, 40, 80, 160]:
        run.call("enviar_factura", {"numero": "F-2026-114"}, "Servicio no disponible temporalmente. Inténtelo de nuevo en unos minutos.")
        run.call("esperar", {"segundos": seconds}, "Hecho", took=seconds)
    run.call("enviar_factura", {"numero": "F-2026-114"}, "Factura registrada. Justificante 99120-B.")


@case("progressing", "other-language")
def german_price_updates(run: Run) -> None:
    """Nine updates get the same confirmation, each for another article."""
    run.task("Bitte erhöhe alle Brotpreise um zehn Cent.", clock=False)
    prices = {
        "Roggenbrot": 380,
        "Dinkelbrot": 420,
        "Bauernbrot": 350,
        "Vollkornbrot": 410,
        "Baguette": 220,
        "Kürbiskernbrot": 440,
        "Toastbrot": 260,
        "Pumpernickel": 300,
        "Fladenbrot": 190,
    }
    run.call("artikel_suchen", {"gruppe": "Brot"}, "\n".join(f"{name};{cents}" for name, cents in prices.items()))
    for name, cents in prices.items():
        run.call("preis_setzen", {"artikel": name, "cent": cents + 10}, "Die Änderung wurde gespeichert.")
    run.say("Alle neun Preise sind angepasst.")
