package sorted

import (
	"iter"
	"strconv"
	"strings"

	"github.com/tidwall/btree"
)

// Under yields the values whose names have a prefix, in order.
func Under[V any](tree *btree.Map[string, V], prefix string) iter.Seq[V] {
	return func(yield func(V) bool) {
		tree.Ascend(prefix, func(name string, value V) bool {
			return strings.HasPrefix(name, prefix) && yield(value)
		})
	}
}

// Update adds an entry if sign is +1, and removes it if sign is -1.
func Update[V any](tree *btree.Map[string, V], key string, value V, sign int) {
	if sign > 0 {
		tree.Set(key, value)
	} else {
		tree.Delete(key)
	}
}

// Count adds sign to the count of a key, and drops a count of zero. It takes one search where the count is at most one,
// as it nearly always is.
func Count(tree Map[int], key string, sign int) {
	if sign > 0 {
		if n := tree.Set(key, 1); n > 0 {
			tree.Set(key, n+1)
		}
	} else if n := tree.Delete(key); n > 1 {
		tree.Set(key, n-1)
	}
}

// Number writes a number so that text order is number order: a letter gives the count of its digits.
func Number(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	return string(rune('a'+len(digits)-1)) + digits
}
