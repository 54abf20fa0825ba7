#!/usr/bin/env bash
# Runs a command beside a real, tiny model: SmolLM2-135M behind llama-server on loopback.
#
#   .ci/llama.sh pytest tests/llm/test_real_model.py    sets LLAMA_SERVER_URL, then stops the server
#   .ci/llama.sh                                        only installs
#
# llama.cpp and the model are kept in $LLAMA_CACHE. Installing needs micromamba and python3.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${LLAMA_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/loopjudge-llama}
server=$cache/llama.cpp/bin/llama-server
model=$cache/smollm2-135m-instruct.gguf
mkdir -p "$cache"

if [ ! -x "$server" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "llama.sh: micromamba is needed to install llama.cpp" >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$cache/llama.cpp" --channel conda-forge llama.cpp
fi

if [ ! -f "$model" ]; then
    python3 -m venv --clear "$cache/converter"
    "$cache/converter/bin/pip" install --quiet gguf safetensors ml_dtypes huggingface_hub
    "$cache/converter/bin/python" "$here/smollm_to_gguf.py" \
        HuggingFaceTB/SmolLM2-135M-Instruct "$model.part"
    mv "$model.part" "$model"
    rm -r "$cache/converter"
fi

[ $# -gt 0 ] || exit 0

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
# conda-forge's build converts half floats in software, so it writes faster with none in attention.
# One thread by default, because its threads spin while they wait for each other on a busy machine.
"$server" --model "$model" --host 127.0.0.1 --port "$port" --ctx-size 8192 --parallel 1 \
    --flash-attn off --cache-type-k f32 --cache-type-v f32 \
    --threads "${LLAMA_THREADS:-1}" >"$cache/server.log" 2>&1 &
pid=$!
trap 'kill $pid 2>/dev/null && wait $pid || true' EXIT

for _ in $(seq 120); do
    if curl --fail --silent --noproxy '*' --output /dev/null "http://127.0.0.1:$port/health"; then
        LLAMA_SERVER_URL=http://127.0.0.1:$port/v1 "$@"
        exit
    fi
    kill -0 $pid 2>/dev/null || break
    sleep 1
done
echo "llama.sh: llama-server did not start" >&2
tail -n 20 "$cache/server.log" >&2
exit 1
