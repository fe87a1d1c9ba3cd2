//! Days, times and weeks, as people type them and as they are shown.

pub mod clock;
pub mod moment;
pub mod week;
pub mod window;
