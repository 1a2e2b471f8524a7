//! `grep`, `find` and `ls`.

mod find;
mod grep;
mod ls;
#[cfg(test)]
mod tests;
mod walk;
