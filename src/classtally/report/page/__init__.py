"""The web page that the dashboard serves and `save_html` saves. Python decides; the page draws."""
