package conn_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
)

func TestAConnectionClosesOnlyAfterItsAnswers(t *testing.T) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		idle, busy := r.Dial(), r.Dial()
		r.Send(busy, kafkatest.Slow(1, 3), kafkatest.Slow(2, 1))
		r.CloseAll()
		r.Expect(idle, time.Millisecond, 10*time.Millisecond, kafkatest.HungUp)
		r.Expect(busy, 2*time.Second, 3*time.Second, 1, 2)
		r.Expect(busy, time.Millisecond, 10*time.Millisecond, kafkatest.HungUp)
		r.Expect(r.Dial(), 0, 10*time.Millisecond, kafkatest.HungUp)
	})
}

func TestAConnectionDoesNotCloseInTheMiddleOfARequest(t *testing.T) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		c, frame := r.Dial(), kafkatest.Slow(1, 0)
		r.Send(c, frame[:len(frame)-1])
		r.CloseAll()
		time.Sleep(time.Second)
		r.Send(c, frame[len(frame)-1:])
		r.Expect(c, 0, 10*time.Millisecond, 1, kafkatest.HungUp)
	})
}

func TestAClientThatNeverPausesIsServedForAWhileAndThenClosed(t *testing.T) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		c, began := r.Dial(), time.Now()
		r.CloseAll()
		for answer := int32(1); answer == 1; answer = kafkatest.NextAnswer(c) {
			time.Sleep(time.Millisecond)
			r.Send(c, kafkatest.Quick(1))
		}
		if took := time.Since(began); took != time.Second {
			r.T.Errorf("it took %v", took)
		}
	})
}

func TestOnlySilentConnectionsAreClosedForSilence(t *testing.T) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		silent, waiting := r.Dial(), r.Dial()
		r.Send(waiting, kafkatest.Slow(1, 20))
		time.Sleep(11 * time.Second)
		recent := r.Dial()
		r.CloseSilent(10 * time.Second)
		r.Expect(silent, 0, time.Second, kafkatest.HungUp)
		r.Expect(waiting, 0, time.Minute, 1)
		time.Sleep(time.Second)
		synctest.Wait()
		if n := r.Connections(); n != 2 {
			r.T.Errorf("%d connections are left", n)
		}
		recent.Close()
	})
}
