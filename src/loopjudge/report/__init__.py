"""What people read: terminal reports and self-contained HTML pages."""
