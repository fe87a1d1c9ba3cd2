//! Questions about a cluster, their answers and their gaps. No I/O.

mod answers;
mod gap;
pub mod history;
mod inquiry;
mod query;
pub mod saved;
pub mod store;

pub use answers::*;
pub use gap::*;
pub use inquiry::*;
pub use query::*;
