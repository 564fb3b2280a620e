//! A cache of the values that were used last, bounded by their number and by their weight.

use std::{
    hash::{Hash, RandomState},
    num::NonZeroUsize,
};

use clru::{CLruCache, CLruCacheConfig, WeightScale};

pub struct Recent<K, V>(CLruCache<K, (V, usize), RandomState, Scale>);

/// Limits on what one value counts as. The lower one bounds the number of values. The upper one is
/// half of the room, so that a huge transcript stays cached beside others.
struct Scale {
    least: usize,
    most: usize,
}

impl<K, V> WeightScale<K, (V, usize)> for Scale {
    fn weight(&self, _: &K, (_, weight): &(V, usize)) -> usize {
        (*weight).clamp(self.least, self.most)
    }
}

impl<K: Clone + Eq + Hash, V> Recent<K, V> {
    pub fn new(most_values: usize, most_weight: usize) -> Self {
        let scale = Scale {
            least: most_weight / most_values,
            most: most_weight / 2,
        };
        // The cache counts one more for each value.
        let room = NonZeroUsize::MIN.saturating_add(most_weight + most_values);
        Self(CLruCache::with_config(
            CLruCacheConfig::new(room).with_scale(scale),
        ))
    }

    pub fn get(&mut self, key: &K) -> Option<&V> {
        self.0.get(key).map(|(value, _)| value)
    }

    pub fn get_or_default(&mut self, key: &K) -> V
    where
        V: Clone + Default,
    {
        self.get(key).cloned().unwrap_or_else(|| {
            let value = V::default();
            self.put(key.clone(), value.clone(), 0);
            value
        })
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K) -> bool) {
        self.0.retain(|key, _| keep(key));
    }

    pub fn take(&mut self, key: &K) -> Option<V> {
        self.0.pop(key).map(|(value, _)| value)
    }

    pub fn put(&mut self, key: K, value: V, weight: usize) {
        // No value is too heavy, so none is refused.
        self.0.put_with_weight(key, (value, weight)).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_value_stays_until_the_others_fill_the_room() {
        let mut recent = Recent::new(10, 1000);
        recent.put("huge", (), 9000);
        recent.put("large", (), 400);
        assert!(recent.get(&"huge").is_some() && recent.get(&"large").is_some());
        recent.put("small", (), 200);
        assert!(recent.get(&"huge").is_none() && recent.get(&"large").is_some());
    }

    #[test]
    fn light_values_are_bounded_by_their_number() {
        let mut recent = Recent::new(10, 1000);
        (0..11).for_each(|key| recent.put(key, (), 0));
        assert!(recent.get(&0).is_none() && recent.get(&1).is_some());
    }
}
