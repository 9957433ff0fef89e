"""What a model is good for: each job measured beside what could be done without it, and graded. One file a job."""
