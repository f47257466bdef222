package buffer

import (
	"testing"
	"testing/synctest"
	"time"
)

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
	var p pool
	sizes := map[int]bool{}
	for n := 512<<10 + 1; n <= 2<<20; n += 50_000 {
		size := Coarse(n)
		sizes[size] = true
		if got := cap(p.get(size)); size < n || got != size {
			t.Errorf("%d bytes are rounded to %d, and get %d", n, size, got)
		}
	}
	if len(sizes) != 2 {
		t.Errorf("the sizes are %v, not 1 MiB and 2 MiB", sizes)
	}
}

func idleBytes(p *pool) (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range p.classes {
		for _, b := range p.classes[i].buffers {
			n += cap(b)
		}
	}
	return n
}

func TestThePoolIsBoundedAndEmptiesWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pool
		var taken [][]byte
		for i := range 200 {
			taken = append(taken, p.get(100_000+i*10_000))
		}
		for _, b := range taken {
			p.put(b)
		}
		if idle := idleBytes(&p); idle > MaxIdle || idle < MaxIdle/2 {
			t.Errorf("%d bytes are kept, and the bound is %d", idle, MaxIdle)
		}
		time.Sleep(2*idleFor + time.Second)
		if idle := idleBytes(&p); idle != 0 {
			t.Errorf("%d bytes are still kept", idle)
		}
	})
}

func TestASharedBufferIsUsedAgainOnlyAfterItsLastHolder(t *testing.T) {
	const size = 1 << 20
	s := Share(size)
	isOurs := func(b []byte) bool { return &b[:1][0] == &s.Bytes[:1][0] }
	if first, second := s.Charge(), s.Hold().Charge(); first != size || second != 0 {
		t.Errorf("the holders are charged %d and %d", first, second)
	}
	s.Release()
	if isOurs(Get(size)) {
		t.Error("it was handed out while it was held")
	}
	s.Release()
	if !isOurs(Get(size)) {
		t.Error("it did not come back")
	}
}
