package migration

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// downKey names the format of what it holds. A format that an older Slipway would misread takes a new key.
const downKey = "down.v1.json"

// downRef names where a migration's down is stored. It is a Secret because it was rendered with the record's values.
func downRef(number int) object.Ref {
	return object.NewRef(gvr.Secret, v1.SystemNamespace, fmt.Sprintf("slipway-migration-%04d", number))
}

func (m *Migrator) storeDown(ctx context.Context, each platform.Migration) error {
	if !each.HasDown {
		return nil
	}
	content, err := json.Marshal(each.Down)
	if err != nil {
		return fmt.Errorf("encoding the down of migration %s: %w", title(each.MigrationInfo), err)
	}
	ref := downRef(each.Number)
	secret, err := object.From(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name},
		Data:       map[string][]byte{downKey: content},
	})
	if err != nil {
		return err
	}
	_, err = m.options.Client.Apply(ctx, secret, m.options.Owner)
	return err
}

func (m *Migrator) loadDown(ctx context.Context, info platform.MigrationInfo) ([]platform.Action, error) {
	var secret corev1.Secret
	ref := downRef(info.Number)
	switch err := m.options.Client.GetInto(ctx, ref, &secret); {
	case object.IsAbsent(err):
		return nil, problem.New("cannot undo migration %s: %s, which holds its down, is missing; restore it from a backup", title(info), ref)
	case err != nil:
		return nil, err
	}
	var down []platform.Action
	if json.Unmarshal(secret.Data[downKey], &down) != nil {
		return nil, problem.New("cannot undo migration %s: %s has no readable %s; restore it from a backup, or use the Slipway that wrote it",
			title(info), ref, downKey)
	}
	return down, nil
}

// deleteCleared deletes the downs that no entry needs any more.
func (m *Migrator) deleteCleared(ctx context.Context) error {
	for _, number := range m.store.Get().Cleared {
		if _, err := m.options.Client.Delete(ctx, downRef(number), m.options.Owner); err != nil {
			return err
		}
	}
	return m.store.Update(ctx, func(log *Log) { log.Cleared = nil })
}
