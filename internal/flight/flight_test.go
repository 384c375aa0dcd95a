package flight

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errRefused = errors.New("refused")

func TestCallersWhoOverlapShareOneAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[string, int]
		asked, gate := 0, make(chan struct{})
		for range 10 {
			go func() {
				_, err := group.Do(t.Context(), "key", func() (int, error) {
					asked++
					<-gate
					return 0, errRefused
				})
				if !errors.Is(err, errRefused) {
					t.Errorf("got %v", err)
				}
			}()
		}
		synctest.Wait()
		close(gate)
		synctest.Wait()
		if asked != 1 {
			t.Errorf("asked %d times", asked)
		}
	})
}

func TestLaterCallersGetOnlyWhatIsKept(t *testing.T) {
	for _, test := range []struct {
		keep  Keep
		err   error
		asked int
	}{{KeepNothing, nil, 2}, {KeepSuccesses, nil, 1}, {KeepSuccesses, errRefused, 2}, {KeepAll, errRefused, 1}} {
		group, asked := Group[string, int]{Keep: test.keep}, 0
		for range 2 {
			_, _ = group.Do(t.Context(), "key", func() (int, error) {
				asked++
				return 7, test.err
			})
		}
		if kept := slices.Equal(group.Values(), []int{7}); asked != test.asked || kept != (test.asked == 1 && test.err == nil) {
			t.Errorf("%+v: asked %d times, and kept %v", test, asked, group.Values())
		}
	}
}

func TestAnOldAnswerIsAskedForAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group, asked := Group[string, int]{Keep: KeepAll, MaxAge: time.Minute}, 0
		for _, want := range []int{1, 1, 2} {
			got, _ := group.Do(t.Context(), "key", func() (int, error) {
				asked++
				return asked, nil
			})
			if got != want {
				t.Errorf("got answer %d; want %d", got, want)
			}
			time.Sleep(40 * time.Second) // on the bubble's clock
		}
	})
}

func TestAWaiterTakesOverFromACallerWhoLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := Group[string, int]{Keep: KeepAll}
		leaving, leave := context.WithCancel(t.Context())
		go func() {
			_, _ = group.Do(leaving, "key", func() (int, error) {
				<-leaving.Done()
				return 0, leaving.Err()
			})
		}()
		synctest.Wait()
		time.AfterFunc(time.Second, leave)
		if got, err := group.Do(t.Context(), "key", func() (int, error) { return 7, nil }); got != 7 || err != nil {
			t.Errorf("got %d, %v", got, err)
		}
	})
}

func TestAStartedCallOutlivesItsCallersAndEndsWithItsTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group Group[string, int]
		tasks := NewTasks(t.Context())
		stall := func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}
		first, _ := group.Start(tasks, "key", stall)
		if _, err := first.WaitUpTo(t.Context(), time.Second); !errors.Is(err, ErrSlow) {
			t.Errorf("got %v", err)
		}
		if second, started := group.Start(tasks, "key", stall); second != first || started {
			t.Error("a second call was started")
		}
		tasks.Stop()
		late, _ := group.Start(tasks, "key", stall)
		for _, call := range []*Call[int]{first, late} {
			if _, err := call.Wait(t.Context()); !errors.Is(err, ErrStopped) {
				t.Errorf("got %v", err)
			}
		}
	})
}
