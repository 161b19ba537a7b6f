//! A `redis-server` on loopback, without persistence, for the benchmarks of a fleet.

#[path = "../../engine/tests/redis/servers.rs"]
mod servers;

pub use servers::Redis;

/// Gives each of ringlimit's windows `ARGV[1]` charges in each of the last 59 seconds.
const FILL_WINDOWS: &str = "
local now, window = redis.call('TIME')[1], struct.pack('<I4d', 59 * ARGV[1], 0)
for age = 58, 0, -1 do window = window .. struct.pack('<I4I4', now - age, ARGV[1]) end
for _, pattern in ipairs({ 'ringlimit:v1:ip:*', '*}:window', '*}:action:*' }) do
  for _, key in ipairs(redis.call('KEYS', pattern)) do redis.call('SET', key, window, 'EX', 64) end
end";

impl Redis {
    /// Makes the windows that exist as large as a minute of steady traffic does.
    pub fn fill_windows(&self, a_second: u32) {
        assert_eq!(
            self.cli(&["EVAL", FILL_WINDOWS, "0", &a_second.to_string()]),
            ""
        );
    }

    /// The CPU time that the server has used.
    pub fn cpu_seconds(&self) -> f64 {
        let info = self.cli(&["INFO", "cpu"]);
        let figures = info.lines().filter_map(|line| line.split_once(':'));
        let own = figures.filter(|(name, _)| ["used_cpu_sys", "used_cpu_user"].contains(name));
        own.map(|(_, seconds)| seconds.trim().parse::<f64>().expect("a number"))
            .sum()
    }
}
