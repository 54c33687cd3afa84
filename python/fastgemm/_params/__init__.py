"""GemmParams, and the native plans that it resolves into."""
