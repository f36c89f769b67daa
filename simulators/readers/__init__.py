"""Built-in readers: each turns the files that a program left into `t`, `x`, `y` and fields."""
