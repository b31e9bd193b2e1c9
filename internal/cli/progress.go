package cli

import (
	"cmp"
	"sync"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
)

// progress shows the steps of one or more runs on stderr: as a live view on a terminal, and as lines elsewhere.
type progress struct {
	app *app
	// stopLive is nil when there is no live view.
	stopLive func()

	mu    sync.Mutex
	board *board
}

func (a *app) startProgress(title string) *progress {
	p := &progress{app: a, board: newBoard(title, time.Now())}
	// Log lines would tear the live view.
	if terminalWidth(a.stderr) > 0 && a.verbosity == 0 {
		p.stopLive = animate(a.stderr, p.frame)
	} else {
		a.notef("%s", title)
	}
	return p
}

func (p *progress) frame(width, height int) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.board.frame(width, height, time.Now())
}

// observer returns the receiver of one run's events. prefix tells its steps from those of other runs.
func (p *progress) observer(prefix string) func(driver.Event) {
	return func(e driver.Event) {
		p.mu.Lock()
		defer p.mu.Unlock()
		now := time.Now()
		if step := p.board.update(prefix+e.Step, e.State, e.Message, now); step != nil && p.stopLive == nil {
			if line := p.board.line(step, now); line != "" {
				p.app.notef("%s", line)
			}
		}
	}
}

// finish ends the view once the runs have returned. If they succeeded, it says where the time went.
func (p *progress) finish(succeeded bool) {
	if p.stopLive != nil {
		p.mu.Lock()
		p.board.stopped = true
		p.mu.Unlock()
		p.stopLive()
		// The view cuts messages short, and these say what was kept or left out.
		for _, step := range p.board.steps {
			if (step.state == v1.StepSkipped || step.state == v1.StepHeld) && step.message != "" {
				p.app.notef("note: %s: %s", step.name, step.message)
			}
		}
	}
	if timeline := p.board.timeline(cmp.Or(terminalWidth(p.app.stderr), 80), time.Now()); succeeded && timeline != "" {
		show(p.app.stderr, "\n"+timeline+"\n")
	}
}
