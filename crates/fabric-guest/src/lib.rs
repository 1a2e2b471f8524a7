//! Checks, strips and runs a program in a confined process.
