package buffer

import "testing"

func TestClassesFitAndAgree(t *testing.T) {
	for shift := range maxShift + 2 {
		for _, n := range []int{1<<shift - 1, 1 << shift, 1<<shift + 1, 1<<shift + 1<<shift/3} {
			class, size := classOf(n)
			// A buffer is put back by its capacity, so that must lead to the same class.
			if back, again := classOf(size); size < n || size > n+n/8 || back != class || again != size {
				t.Errorf("%d bytes get %d, which get %d; same class: %v", n, size, again, back == class)
			}
		}
	}
}
