package cache_test

import (
	"testing"

	"github.com/synservice/synservice/internal/base/cache"
)

func TestTheLeastRecentlyUsedValuesMakeRoom(t *testing.T) {
	limit := 25_000
	c := cache.New[rune, int](func() int { return limit })
	holds := func(want string) {
		t.Helper()
		got := ""
		for _, key := range "abcde" {
			if _, ok := c.Get(key); ok {
				got += string(key)
			}
		}
		if got != want {
			t.Errorf("it holds %q, want %q", got, want)
		}
	}
	c.Add('a', 1, 10_000)
	c.Add('b', 2, 10_000)
	c.Add('a', 3, 10_000)
	c.Add('c', 4, 10_000)
	holds("ac")
	limit = 15_000
	c.Add('d', 5, 10_000)
	holds("d")
	c.Add('e', 6, 20_000)
	holds("")
}
