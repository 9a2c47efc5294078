package memory

import "testing"

func TestTheHeapGrowsByTheHeadroomOrAQuarter(t *testing.T) {
	for mebibytes, want := range map[uint64]int{0: 800, 8: 400, 32: 100, 128: 25, 1000: 25} {
		if got := percent(mebibytes << 20); got != want {
			t.Errorf("%d MiB may grow by %d%%, want %d%%", mebibytes, got, want)
		}
	}
}
