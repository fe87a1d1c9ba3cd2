//! Starts, room, images, warm starts, and what holds a node. No I/O.

pub mod blueprint;
pub mod churn;
pub mod diagnosis;
pub mod hindrance;
pub mod idle;
pub mod images;
pub mod next_start;
pub mod node_state;
pub mod pending;
mod references;
pub mod refusal;
pub mod release;
pub mod remedy;
pub mod room;
pub mod served;
pub mod spaces;
pub mod start;
pub mod supply;
pub mod tally;
pub mod users;
pub mod view;
pub mod warm_starts;
pub mod zones;
