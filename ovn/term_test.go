package ovn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/test/ovsdbtest"
)

func (r *rig) term() (term int64) {
	r.Read(func(view View) { term = view.Term() })
	return term
}

func TestOnlyTheLockHolderHasATermAndEachIsHigher(t *testing.T) {
	first := newRig(t)
	first.nbctl("init")
	holds := func(r *rig) func() bool { return func() bool { return r.Status().HoldsNorthLock() } }
	require.Eventually(t, holds(first), ovsdbtest.Patience, time.Millisecond)
	second, began := first.another(), time.Now().UnixMilli()

	_, err := second.RaiseTerm(0)
	require.ErrorContains(t, err, "not owner")
	term, err := first.RaiseTerm(0)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, term, began)
	assert.Equal(t, []int64{term, 0}, []int64{first.term(), second.term()})
	_, err = first.RaiseTerm(2 * term)
	require.NoError(t, err)

	lock, _ := first.Locks()
	require.Eventually(t, func() bool { return lock.Yield() == nil && holds(second)() }, ovsdbtest.Patience, time.Millisecond)
	assert.Zero(t, first.term())
	require.NoError(t, second.Refresh())
	next, err := second.RaiseTerm(0)
	require.NoError(t, err)
	assert.Equal(t, 2*term+2, next)
}
