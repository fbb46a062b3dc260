# These are under `global`, because a takeover reuses the values and Refit's chart refuses unknown ones.
global:
  # A column of the tables in files/.
  release: "1.9"
  # Nothing answers the webhook entries, so a test first installs only the CRDs, and creates its objects.
  onlyCRDs: false
