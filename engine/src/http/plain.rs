//! The ruling for the default settings, which needs no future.

use super::{
    Admission, Refusal,
    admission::Name,
    decide::Ruling,
    layer::{Config, Resolver},
    open,
    params::Params,
    windows::Place,
};
use http::{Method, request::Parts};

impl Config {
    /// What [`decide`](Self::decide) would rule, or `None`, with nothing charged, if the settings
    /// or the request ask for more than headers and local windows.
    #[inline(always)]
    pub(super) fn decide_plainly(&self, head: &Parts) -> Option<Ruling> {
        let (Place::Local(limiter), Resolver::Sync(resolve)) = (&self.windows.0, &self.resolver)
        else {
            return None;
        };
        if self.parameters
            || self.shadow
            || head.method == Method::OPTIONS
            || open::is_public(&self.public, head.uri.path())
        {
            return None;
        }
        let address = self.address(head)?;
        let refused = |refusal| Some(Ruling::refused(address, refusal));
        let admitted = match limiter.admit_ip(address) {
            Ok(admitted) => admitted,
            Err(decision) => return refused(Refusal::of(decision)),
        };
        let mut params = Params::default();
        if let Err(fault) = params.read_headers(&head.headers, self.key_header.as_ref()) {
            return refused(fault);
        }
        let call = self.call(head, address, &params);
        let (decision, account) = match resolve(call).into_known() {
            Err(refusal) => return refused(refusal),
            Ok(None) => (admitted.anonymous(), None),
            Ok(Some(known)) => {
                let account = known.into_local(limiter);
                (
                    admitted.charge(&account, call.action, self.cost_of(call)),
                    Some(Name::Handle(account)),
                )
            }
        };
        Some(Ruling {
            admission: Admission {
                address,
                account,
                outcome: Refusal::unless_admitted(decision),
            },
            status: None,
        })
    }
}
