//! Decides in rounds, and checks and runs plans. It has no terminal and no globals.

pub mod planning;
pub mod rounds;
pub mod run;
pub mod wait;
