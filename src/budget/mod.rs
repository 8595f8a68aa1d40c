//! Counts occurrences against their budgets.
//!
//! A write is [`Budgeted`] once for each budget that applies to it. Each possible loop has an [`Account`] of what it has
//! spent, and reading one gives a [`Usage`]: how full the budget would be with this write. The [`Ledger`] charges
//! accounts. A [`Charge`] is the part of that which waits until an attempt's fate is known.
//!
//! Later stages keep their notes `N` on a loop beside its account. The ledger never looks inside them.

mod account;
mod budgeted;
mod ledger;
mod peaks;
mod suspects;
mod window;

pub use account::{Account, AccountKey, Accounts};
pub use budgeted::{Budgeted, Circumstances};
pub use ledger::{Charge, Charges, Ledger, Receipt, Spent};
pub use peaks::{Peak, Spender};
pub use window::Usage;
