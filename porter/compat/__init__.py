"""The source of ms_compat. A port gets a copy of the definitions that it uses; docs/mappings.md has the rules."""
