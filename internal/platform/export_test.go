package platform

import (
	"context"
)

// RenderUnlocked renders for a live cluster without publishing, for bundles whose charts no test has.
func (p *Platform) RenderUnlocked(ctx context.Context, in Input) (*Bundle, error) {
	bundle, _, err := p.render(ctx, in, renderOptions{valuesAt: selectionAt.field("values"), unlocked: true})
	return bundle, err
}
