"""The stages that `Auto` puts around the other rules."""
