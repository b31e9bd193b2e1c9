package main

import (
	"context"
	"errors"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func checkGoAPI(ctx context.Context, base, head string) ([]string, error) {
	return compare(base, head, func(dir string) (*apidiff.Module, error) { return readGoAPI(ctx, dir) }, func(old, now *apidiff.Module) (breaks []string) {
		for _, change := range apidiff.ModuleChanges(old, now).Changes {
			if !change.Compatible {
				breaks = append(breaks, change.Message)
			}
		}
		return breaks
	})
}

// readGoAPI loads the types of the packages under api/ and pkg/.
func readGoAPI(ctx context.Context, dir string) (*apidiff.Module, error) {
	config := &packages.Config{Context: ctx, Dir: dir, Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule}
	loaded, err := packages.Load(config, "./api/...", "./pkg/...")
	if err != nil {
		return nil, err
	}
	module := &apidiff.Module{}
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			return nil, p.Errors[0]
		}
		module.Path, module.Packages = p.Module.Path, append(module.Packages, p.Types)
	}
	if len(module.Packages) == 0 {
		return nil, errors.New("api/ and pkg/ hold no Go package")
	}
	return module, nil
}
