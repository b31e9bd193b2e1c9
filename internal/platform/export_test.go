package platform

import "context"

// RenderUnlocked renders for a live cluster without publishing, for bundles whose charts no test has.
func (p *Platform) RenderUnlocked(ctx context.Context, in Input) (*Bundle, error) {
	r := p.newRenderer(in)
	r.rehearsal = true
	return r.render(ctx, selectionAt.field("values"))
}
