//! Paged lists.

use crate::{Place, entry, money};
use ringlimit::store::{
    EntryKind::{Delivery, Total},
    Import,
    StoreErrorKind::{Invalid, NotFound},
};

/// Follows the cursors, two items at a time.
macro_rules! all_pages {
    ($store:ident.$list:ident($($account:expr)?)) => {{
        let (mut items, mut after) = (Vec::new(), None::<String>);
        loop {
            let page = $store.$list($($account,)? after.as_deref(), 2).unwrap();
            assert!((1..=2).contains(&page.items().len()));
            items.extend_from_slice(page.items());
            match page.next() {
                Some(next) => after = Some(next.to_owned()),
                None => break items,
            }
        }
    }};
}

#[test]
fn every_item_is_on_one_page_in_order() {
    let place = Place::new();
    let store = place.open();
    let mut import = Import::new();
    for name in ["ü", "a", "B", "a b"] {
        import
            .add(name, Some(name), Some(money("1")), None)
            .unwrap();
    }
    store.import(&import).unwrap();
    assert_eq!(all_pages!(store.accounts()), ["B", "a", "a b", "ü"]);

    let mut ids = ["1", "2", "3", "4"].map(|key| store.add_key("B", key).unwrap());
    ids.sort();
    store.revoke_key(ringlimit::store::KeyId::of("B")).unwrap();
    assert_eq!(all_pages!(store.keys("B")), ids);

    for id in ["z", "y"] {
        store.record("a", &entry(id, Delivery, "2")).unwrap();
    }
    let ledger = all_pages!(store.ledger("a"));
    let ledger = ledger
        .iter()
        .map(|it| (it.id(), it.kind(), it.amount(), it.total()));
    assert!(ledger.eq([
        (None, Total, money("1"), money("1")),
        (Some("z"), Delivery, money("2"), money("3")),
        (Some("y"), Delivery, money("2"), money("5")),
    ]));
}

#[test]
fn a_wrong_question_is_refused() {
    let place = Place::new();
    let store = place.open();
    store.add_key("acme", "key").unwrap();
    for (after, limit) in [(None, 0), (None, 1001), (Some("acme"), 1), (Some("ff"), 1)] {
        assert_eq!(store.accounts(after, limit).unwrap_err().kind(), Invalid);
        assert_eq!(
            store.ledger("acme", after, limit).unwrap_err().kind(),
            Invalid
        );
    }
    assert_eq!(store.keys("other", None, 1).unwrap_err().kind(), NotFound);
    assert_eq!(store.ledger("other", None, 1).unwrap_err().kind(), NotFound);
}
