package install

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoSharesAnswersAndForgetsFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memo[string, int]
		asked, broken := 0, errors.New("broken")
		get := func(err error) (int, error) {
			return m.get(t.Context(), "key", time.Minute, func() (int, error) {
				asked++
				time.Sleep(time.Second)
				return asked, err
			})
		}
		go get(broken) //nolint:errcheck // the waiter below gets the same error
		synctest.Wait()
		if _, err := get(nil); !errors.Is(err, broken) {
			t.Errorf("a waiter got %v", err)
		}
		for _, want := range []int{2, 2, 3} {
			if got, err := get(nil); got != want || err != nil {
				t.Errorf("got answer %d, want %d (%v)", got, want, err)
			}
			time.Sleep(40 * time.Second)
		}
	})
}

func TestMemoAsksAgainWhenTheAskerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memo[string, int]
		short, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() {
			_, _ = m.get(short, "key", forever, func() (int, error) {
				<-short.Done()
				return 0, short.Err()
			})
		}()
		synctest.Wait()
		if got, err := m.get(t.Context(), "key", forever, func() (int, error) { return 7, nil }); got != 7 || err != nil {
			t.Errorf("got %d, %v", got, err)
		}
	})
}
