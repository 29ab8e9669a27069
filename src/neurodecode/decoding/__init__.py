"""Cross-validated decoding with any scikit-learn classifier."""
