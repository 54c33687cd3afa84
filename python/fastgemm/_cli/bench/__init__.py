"""The benchmark jobs, shared by `fastgemm bench` and the bench/ folder."""
