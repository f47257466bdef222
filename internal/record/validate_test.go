package record

import (
	"testing"
	"time"
)

func TestOnlySoManyBatchesAreDecompressedAtOnce(t *testing.T) {
	plain := Build([]Record{{Value: make([]byte, 1<<10)}})
	packed, err := plain.Compress(Zstd)
	if err != nil {
		t.Fatal(err)
	}
	for range cap(inflating) {
		inflating <- struct{}{}
	}
	outcome := make(chan error, 1)
	go func() {
		_, err := Validate(packed, Rules{})
		outcome <- err
	}()
	if _, err := Validate(plain, Rules{}); err != nil {
		t.Error(err)
	}
	time.Sleep(50 * time.Millisecond)
	if len(outcome) > 0 {
		t.Error("a batch was decompressed while every place was taken")
	}
	for range cap(inflating) {
		<-inflating
	}
	if err := <-outcome; err != nil || len(inflating) > 0 {
		t.Errorf("%v, and %d places are still taken", err, len(inflating))
	}
}
