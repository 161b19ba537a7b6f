//! The methods that the tower layer and the actix-web middleware have in common.

/// For a type that wraps an `Arc<Gate<$head>>`, and has `new(quotas, keyed_by)`.
macro_rules! keyed_settings {
    ($head:ty) => {
        /// Limits each client address, with IPv6 addresses grouped by their
        /// [prefix](Self::ipv6_prefix).
        ///
        /// `quotas` is a [`Quota`](crate::Quota), an array of them, or a
        /// [`KeyedLimiter`](crate::KeyedLimiter).
        ///
        /// # Panics
        /// If a quota is out of range. For quotas that are read at run time, pass a limiter, whose
        /// constructor returns the error.
        #[track_caller]
        pub fn per_ip(
            quotas: impl TryInto<$crate::KeyedLimiter, Error: std::fmt::Display>,
        ) -> Self {
            Self::new(quotas, KeyedBy::Address)
        }

        /// Limits each value of a header, byte for byte. A request without it counts by its
        /// address, and one with two different values gets a 400.
        ///
        /// A client can send any value, so something must check it, or limit by address as well.
        ///
        /// # Panics
        /// As for [`per_ip`](Self::per_ip), or if `name` cannot be that of a header.
        #[track_caller]
        pub fn per_header(
            quotas: impl TryInto<$crate::KeyedLimiter, Error: std::fmt::Display>,
            name: impl AsRef<str>,
        ) -> Self {
            Self::new(quotas, KeyedBy::header(name.as_ref()))
        }

        /// Limits each key that `find` gives. With `None`, the request counts by its address.
        ///
        /// # Panics
        /// As for [`per_ip`](Self::per_ip).
        #[track_caller]
        pub fn per_key<K: std::hash::Hash>(
            quotas: impl TryInto<$crate::KeyedLimiter, Error: std::fmt::Display>,
            find: impl Fn(&$head) -> Option<K> + Send + Sync + 'static,
        ) -> Self {
            Self::new(quotas, KeyedBy::closure(find))
        }

        /// Limits all requests together.
        ///
        /// # Panics
        /// As for [`per_ip`](Self::per_ip).
        #[track_caller]
        pub fn global(
            quotas: impl TryInto<$crate::KeyedLimiter, Error: std::fmt::Display>,
        ) -> Self {
            Self::new(quotas, KeyedBy::Nothing)
        }

        /// Adds proxies whose forwarding header is believed. There are none unless set.
        pub fn trusted_proxies(
            mut self,
            ranges: impl IntoIterator<Item = $crate::Network>,
        ) -> Self {
            Arc::make_mut(&mut self.0).proxies.trusted.extend(ranges);
            self
        }

        /// See [`RateLimitLayer::client_header`](crate::http::RateLimitLayer::client_header).
        ///
        /// # Panics
        /// If `name` cannot be that of a header.
        #[track_caller]
        pub fn client_header(mut self, name: impl AsRef<str>) -> Self {
            Arc::make_mut(&mut self.0).set_client_header(name.as_ref());
            self
        }

        /// Finds the peer's address where the connection has none, as on a Unix socket. `None` is
        /// a 500.
        pub fn peer(
            mut self,
            find: impl Fn(&$head) -> Option<std::net::IpAddr> + Send + Sync + 'static,
        ) -> Self {
            Arc::make_mut(&mut self.0).peer = Some(Arc::new(find));
            self
        }

        /// How many leading bits of an IPv6 address make one client: 64 unless set.
        ///
        /// # Panics
        /// If `bits` is above 128.
        #[track_caller]
        pub fn ipv6_prefix(mut self, bits: u8) -> Self {
            Arc::make_mut(&mut self.0).set_ipv6_prefix(bits);
            self
        }

        /// The families of headers to send: `X-RateLimit-*` unless set. With none, only a refusal's
        /// `Retry-After` is sent.
        pub fn header_styles(
            mut self,
            styles: impl IntoIterator<Item = $crate::HeaderStyle>,
        ) -> Self {
            Arc::make_mut(&mut self.0).styles = styles.into_iter().collect();
            self
        }

        /// The limiter that counts, for changing quotas or clearing a key while the server runs.
        ///
        /// Its keys are a header's value as a `str`, whatever the closure gives, or `()`. By
        /// address they are an `IpAddr`, which is the first of an IPv6 client's prefix.
        pub fn limiter(&self) -> &$crate::KeyedLimiter {
            &self.0.limiter
        }
    };
}

pub(in crate::http) use keyed_settings;
