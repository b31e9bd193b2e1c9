package operator

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// replicasAnnotation is on the shard's Lease. It maps each replica's name to the time of its last heartbeat, as JSON.
	replicasAnnotation = "slipway.dev/replicas"
	// beatsPerLease is how many heartbeats a replica makes in one lease duration.
	beatsPerLease = 5
	// beatTimeout bounds one heartbeat, and slowBeat is how late one may be before the operator counts as overloaded.
	beatTimeout, slowBeat = 30 * time.Second, time.Second
)

// heartbeat keeps this replica listed in its shard's Lease, and learns of the others from there.
//
// The list only divides the work. Each cluster and each rollout has a Lease of its own, and a channel's writes are
// conditional. So it is safe for replicas to disagree for a while, and one that cannot reach the admin cluster need not exit.
type heartbeat struct {
	leases   coordination.LeaseInterface
	log      *slog.Logger
	lease    string
	self     string
	duration time.Duration
	// onChange gets the sorted names of the live replicas.
	onChange func([]string)

	// others is nil until the first heartbeat has been stored.
	others map[string]sighting
	// lateAt is when the next heartbeat counts as slow, in Unix nanoseconds. It is zero after one that was slow or failed.
	lateAt atomic.Int64
	// storedAt is when a heartbeat was last stored, likewise.
	storedAt atomic.Int64
}

// sighting is another replica's last heartbeat, and how many of this replica's own have found it unchanged. That count stands
// in for a clock, so that neither skew nor an outage of the admin cluster makes a replica look dead.
type sighting struct {
	beat   time.Time
	missed int
}

func shardLease(shard string) string { return strings.TrimSuffix("operator."+shard, ".") }

// run makes heartbeats until ctx ends.
func (h *heartbeat) run(ctx context.Context) error {
	var live []string
	for due, failing := time.Now(), false; ctx.Err() == nil; {
		now, err := h.beat(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			h.log.Warn("cannot renew the shard's Lease; trying again", "error", err)
		}
		failing = err != nil
		slow := failing || time.Since(due) > slowBeat
		due = time.Now().Add(h.duration / beatsPerLease)
		if h.lateAt.Store(due.Add(slowBeat).UnixNano()); slow {
			h.lateAt.Store(0)
		}
		if !failing && !slices.Equal(live, now) {
			live = now
			h.log.Info("sharing the work", "replicas", live)
			h.onChange(live)
		}
		select {
		case <-time.After(time.Until(due)):
		case <-ctx.Done():
		}
	}
	return nil
}

// slow reports whether heartbeats are late, as they are when this process lacks CPU or the admin cluster is slow or away.
func (h *heartbeat) slow() bool { return time.Now().UnixNano() > h.lateAt.Load() }

// cutOff reports whether no heartbeat has been stored for so long that the other replicas count this one as dead.
func (h *heartbeat) cutOff() bool { return time.Since(time.Unix(0, h.storedAt.Load())) > 2*h.duration }

// beat renews this replica's entry, drops those of dead replicas, and returns the names that are left.
func (h *heartbeat) beat(ctx context.Context) (live []string, _ error) {
	var others map[string]sighting
	err := h.edit(ctx, func(beats map[string]time.Time) {
		others = observeBeats(h.others, beats, time.Now().Add(-h.duration))
		maps.DeleteFunc(beats, func(name string, _ time.Time) bool { return others[name].missed >= beatsPerLease })
		beats[h.self] = time.Now().UTC()
		live = slices.Sorted(maps.Keys(beats))
	})
	if err == nil {
		h.others = others
		h.storedAt.Store(time.Now().UnixNano())
	}
	return live, err
}

// observeBeats returns the sightings after one more look. A replica that has just started has no count yet, so it goes by
// the clock once, and treats a replica whose heartbeat is older than expiry as dead.
func observeBeats(before map[string]sighting, beats map[string]time.Time, expiry time.Time) map[string]sighting {
	after := map[string]sighting{}
	for name, beat := range beats {
		switch last := before[name]; {
		case before == nil && beat.Before(expiry):
			after[name] = sighting{beat: beat, missed: beatsPerLease}
		case last.beat.Equal(beat):
			after[name] = sighting{beat: beat, missed: last.missed + 1}
		default:
			after[name] = sighting{beat: beat}
		}
	}
	return after
}

// leave removes this replica's entry, so that the others take its share at their next heartbeat. Call it after run.
func (h *heartbeat) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := h.edit(ctx, func(beats map[string]time.Time) { delete(beats, h.self) }); err != nil {
		h.log.Warn("could not leave the shard's Lease; the other replicas will wait for it to expire", "error", err)
	}
}

// edit stores a change to the heartbeats. The Lease's holder and renewal time are those of the latest, so an
// operator of v0.1.0, which leads through this Lease, stands down.
func (h *heartbeat) edit(ctx context.Context, change func(map[string]time.Time)) error {
	ctx, cancel := context.WithTimeout(ctx, beatTimeout)
	defer cancel()
	return object.OnConflict(func() error {
		lease, err := h.leases.Get(ctx, h.lease, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: h.lease}}
		} else if err != nil {
			return err
		}
		stored, beats := map[string]time.Time{}, map[string]time.Time{}
		if json.Unmarshal([]byte(lease.Annotations[replicasAnnotation]), &stored) == nil { // Each replica restores its own entry.
			maps.Copy(beats, stored)
		}
		change(beats)
		encoded, _ := json.Marshal(beats) // The times are recent.
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, replicasAnnotation, string(encoded))
		lease.Spec = coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(math.Ceil(h.duration.Seconds())))}
		for name, beat := range beats {
			if lease.Spec.RenewTime == nil || beat.After(lease.Spec.RenewTime.Time) {
				lease.Spec.HolderIdentity, lease.Spec.RenewTime = &name, &metav1.MicroTime{Time: beat}
			}
		}
		if lease.ResourceVersion != "" {
			_, err = h.leases.Update(ctx, lease, metav1.UpdateOptions{})
		} else if _, err = h.leases.Create(ctx, lease, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			return apierrors.NewConflict(coordinationv1.Resource("leases"), h.lease, err)
		}
		return err
	})
}

// Running reports whether an operator serves a shard, or did so recently enough that it may be about to restart.
func Running(ctx context.Context, admin *object.Client, shard string) (bool, error) {
	var lease coordinationv1.Lease
	err := admin.GetInto(ctx, object.NewRef(gvr.Lease, v1.SystemNamespace, shardLease(shard)), &lease)
	if err != nil && !object.IsAbsent(err) {
		return false, err
	}
	spec := lease.Spec
	if ptr.Deref(spec.HolderIdentity, "") == "" || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil {
		return false, nil
	}
	return time.Since(spec.RenewTime.Time) < 2*time.Duration(*spec.LeaseDurationSeconds)*time.Second, nil
}
