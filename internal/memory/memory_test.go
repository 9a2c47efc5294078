package memory

import "testing"

func TestALargerHeapGrowsByLess(t *testing.T) {
	for mebibytes, want := range map[uint64]int{0: 800, 8: 400, 32: 100, 128: 100, 192: 50, 1000: 18} {
		if got := percent(mebibytes << 20); got != want {
			t.Errorf("%d MiB may grow by %d%%, want %d%%", mebibytes, got, want)
		}
	}
}
