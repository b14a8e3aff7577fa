//! The framework's behaviour, a module for each topic. It is one binary, so that it links once.

mod scenarios;
mod tasks;
