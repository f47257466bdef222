package buffer

import "testing"

func TestClassesFitAndAgree(t *testing.T) {
	var p Pool
	for shift := range maxShift + 2 {
		for _, n := range []int{1<<shift - 1, 1 << shift, 1<<shift + 1, 1<<shift + 1<<shift/3} {
			pool, size := p.class(n)
			// A buffer is put back by its capacity, so that must lead to the same class.
			if back, again := p.class(size); size < n || size > n+n/8 || back != pool || again != size {
				t.Errorf("%d bytes get %d, which get %d; same pool: %v", n, size, again, back == pool)
			}
		}
	}
}
