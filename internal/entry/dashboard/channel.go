package dashboard

import (
	"cmp"
	"net/http"
	"slices"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

type channelView struct {
	*v1.Channel
	// Offered is what changes with the revision on offer, or nil.
	Offered *changes
	// Latest is the rollout under way or else the last one, or nil.
	Latest   *rolloutView
	Earlier  []rolloutView
	Controls controls
}

// Phase is Pending until the channel has a status.
func (v channelView) Phase() v1.RolloutPhase { return cmp.Or(v.Status.Phase, v1.RolloutPending) }

// Followed returns the NAMESPACE/NAME of the channel that this one follows.
func (v channelView) Followed() string {
	return cmp.Or(v.Spec.Follows.Namespace, v.Namespace) + "/" + v.Spec.Follows.Channel
}

func channelsPage(_ *http.Request, now *snapshot) page {
	var views []channelView
	for _, channel := range now.channels {
		views = append(views, channelView{Channel: channel})
	}
	return page{Template: "channels", Title: "Channels", Needs: channels, Data: views}
}

func (s *Server) channelPage(r *http.Request, now *snapshot) page {
	about, found := findChannel(now, requestedKey(r))
	if !found {
		p := missing("There is no channel " + requestedKey(r).String() + " that you may see. It may have been deleted.")
		p.Needs = channels
		return p
	}
	channel := about.channel
	v := channelView{Channel: channel, Controls: s.controls(r, now, about)}
	if offered := channel.Status.Offered; offered != nil {
		v.Offered = s.compare(r.Context(), now, cmp.Or(channel.Status.Current, &v1.Revision{}).Versions, channel.Spec.Taking(offered))
	}
	own := slices.DeleteFunc(byUrgency(now.rollouts), func(r *v1.Rollout) bool { return channelOf(r) != keyOf(channel) })
	if len(own) > 0 {
		v.Latest, v.Earlier = new(s.describeRollout(r, now, own[0])), rows(own[1:])
	}
	return page{Template: "channel", Title: channel.Name, Needs: channels, Data: v, Subject: channel}
}
