package release

import (
	"context"
	"log/slog"

	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// storage returns Helm's own Secret storage, over the history.
func (h *history) storage(ctx context.Context) *storage.Storage {
	secrets := driver.NewSecrets(&secretsForHelm{ctx: ctx, history: h})
	secrets.SetLogger(slog.DiscardHandler)
	return storage.Init(secrets)
}

// secretsForHelm answers Helm's many reads from the history, and makes its
// writes under the run's context, where Helm would use none. It has only the
// methods that Helm's driver calls.
type secretsForHelm struct {
	corev1client.SecretInterface
	ctx     context.Context
	history *history
}

func (s *secretsForHelm) List(_ context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
	selector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, err
	}
	list := &corev1.SecretList{}
	for _, secret := range s.history.secrets {
		if selector.Matches(labels.Set(secret.Labels)) {
			list.Items = append(list.Items, secret)
		}
	}
	return list, nil
}

func (s *secretsForHelm) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	for _, secret := range s.history.secrets {
		if secret.Name == name {
			return &secret, nil
		}
	}
	return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
}

func (s *secretsForHelm) Create(_ context.Context, secret *corev1.Secret, _ metav1.CreateOptions) (*corev1.Secret, error) {
	stored, err := s.write(func(ctx context.Context) (*corev1.Secret, error) {
		return s.history.api.Create(ctx, secret, metav1.CreateOptions{FieldManager: s.history.manager})
	})
	if err == nil {
		s.history.created++
	}
	return stored, err
}

func (s *secretsForHelm) Update(_ context.Context, secret *corev1.Secret, _ metav1.UpdateOptions) (*corev1.Secret, error) {
	return s.write(func(ctx context.Context) (*corev1.Secret, error) {
		return s.history.api.Update(ctx, secret, metav1.UpdateOptions{FieldManager: s.history.manager})
	})
}

func (s *secretsForHelm) write(request func(context.Context) (*corev1.Secret, error)) (stored *corev1.Secret, err error) {
	err = s.history.do(s.ctx, func(ctx context.Context) (err error) {
		stored, err = request(ctx)
		return err
	})
	if err == nil {
		s.history.put(stored)
	}
	return stored, err
}

func (s *secretsForHelm) Delete(_ context.Context, name string, _ metav1.DeleteOptions) error {
	return s.history.delete(s.ctx, name)
}

func (h *history) delete(ctx context.Context, name string) error {
	err := h.do(ctx, func(ctx context.Context) error { return h.api.Delete(ctx, name, metav1.DeleteOptions{}) })
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	h.drop(name)
	return nil
}
