package peers

import "testing"

func TestALoadCountsOnlyIfTheAppAnsweredAll(t *testing.T) {
	const clean = "Running 2s test\nfigures:\t1000\t2000000\t4500\t0\n"
	if rate, p99, err := readLoad(clean, 1010); rate != 500 || p99 != 4.5 || err != nil {
		t.Errorf("a clean load gave %v a second, a p99 of %v and %v", rate, p99, err)
	}
	for said, served := range map[string]int{
		clean:                              999,
		"figures:\t1000\t2000000\t4500\t1": 1010,
		"figures:\t0\t2000000\t0\t0":       1,
		"unable to connect":                1,
	} {
		if _, _, err := readLoad(said, served); err == nil {
			t.Errorf("%q, with %d served, was accepted", said, served)
		}
	}
}
