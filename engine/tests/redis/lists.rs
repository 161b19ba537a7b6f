//! Paged lists.

use crate::{by_name, entry, money, node, on_both, servers::Redis};
use ringlimit::{
    Caller,
    store::{
        EntryKind::{Delivery, Total},
        Import, KeyId,
        StoreErrorKind::{Invalid, NotFound},
    },
};

on_both!(every_item_is_on_one_page_in_order);

/// Follows the cursors, seven items at a time, and runs `between` after each page.
macro_rules! all_pages {
    ($store:ident.$list:ident($($account:expr)?) $(, $between:expr)?) => {{
        let (mut items, mut after) = (Vec::new(), None::<String>);
        loop {
            let page = $store.$list($($account,)? after.as_deref(), 7).await.unwrap();
            assert!((1..=7).contains(&page.items().len()));
            items.extend_from_slice(page.items());
            $($between;)?
            match page.next() {
                Some(next) => after = Some(next.to_owned()),
                None => break items,
            }
        }
    }};
}

async fn every_item_is_on_one_page_in_order(redis: Redis) {
    let store = node(&redis).await;
    let mut names: Vec<String> = (0..30).map(|number| number.to_string()).collect();
    names.extend(["ü", "a", "a}", "a}:ledger", "*"].map(String::from));
    names.sort();
    let mut import = Import::new();
    for name in &names {
        import
            .add(name, Some(name), Some(money("1")), Some(9))
            .unwrap();
    }
    store.import(&import).await.unwrap();
    let only_windows = by_name(&store, Caller::named("unwritten"), Some("cancel"));
    assert!(only_windows.await.unwrap().is_admitted());
    assert_eq!(all_pages!(store.accounts()), names);
    let expire = || redis.servers[0].cli(&["-c", "DEL", "ringlimit:v1:accounts"]);
    assert_eq!(all_pages!(store.accounts(), expire()), names);

    let mut ids = Vec::new();
    for number in 0..20 {
        ids.push(store.add_key("a", &format!("key {number}")).await.unwrap());
        store
            .record("a", &entry(&format!("{}", 99 - number), Delivery, "1"))
            .await
            .unwrap();
    }
    ids.sort();
    store.revoke_key(KeyId::of("a")).await.unwrap();
    assert_eq!(all_pages!(store.keys("a")), ids);
    let ledger = all_pages!(store.ledger("a"));
    assert_eq!((ledger[0].id(), ledger[0].kind()), (None, Total));
    assert_eq!((ledger[1].id(), ledger[1].kind()), (Some("99"), Delivery));
    let totals = (1..=21).map(|total| money(&total.to_string()));
    assert!(ledger.iter().map(|entry| entry.total()).eq(totals));

    let wrong = store.ledger("a", Some("ff"), 1).await;
    assert_eq!(wrong.unwrap_err().kind(), Invalid);
    let unknown = store.keys("unwritten", None, 1).await;
    assert_eq!(unknown.unwrap_err().kind(), NotFound);
}
