//! What `status` and `why` answer. No I/O.

pub mod fields;
mod nodes;
mod pool;
pub mod space;
pub mod status;
pub mod timed;
pub mod timeline;
pub mod why;
