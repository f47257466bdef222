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

func TestCoarseSizesShareFewClassesAndAreExact(t *testing.T) {
	var pool Pool
	sizes := map[int]bool{}
	for n := 512<<10 + 1; n <= 2<<20; n += 50_000 {
		size := Coarse(n)
		sizes[size] = true
		if got := cap(pool.Get(size)); size < n || got != size {
			t.Errorf("%d bytes are rounded to %d, and get %d", n, size, got)
		}
	}
	if len(sizes) != 2 {
		t.Errorf("the sizes are %v, not 1 MiB and 2 MiB", sizes)
	}
}
