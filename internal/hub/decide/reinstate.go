package decide

import (
	"bytes"
	"errors"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
)

// reinstate accepts a result that this hub has signed, and has then lost in a restore from a backup.
func (m Machine) reinstate(tx *machine.Tx, sender agreement.Party, data []byte) error {
	if id, ok := parseHandBack(data); ok {
		return recordHandBack(tx, sender, id)
	}
	chain := trust.Chain(tx)
	if chain == nil {
		return errors.New("this hub has no credentials, so it has signed nothing")
	}
	var pinned agreement.Keys
	for _, link := range chain {
		pinned.Hub = append(pinned.Hub, agreement.PublicKey(link.Signing))
	}
	result, err := agreement.ParseResult(bytes.Clone(data))
	if err == nil {
		_, err = result.Verify(pinned)
	}
	if err != nil {
		return entries.Refusef(agreement.CodeSignature, "%v", err)
	}
	s := m.load(tx, EntryKey(result.ID, result.Key))
	unsigned, signature := keys.Detach(data)
	if stored, _ := keys.Detach(s.Result); bytes.Equal(stored, unsigned) {
		return nil
	}
	signer, _ := keys.Verify(signature, unsigned) // it has just been verified
	if err := mayReinstate(tx, chain, signer); err != nil {
		return err
	}
	if s.Result != nil {
		const message = "the agreement was decided again after the restore, and that result stands; the earlier one was "
		return &agreement.Refusal{Code: agreement.CodeConflict, ID: result.ID, Key: result.Key,
			Message: message + string(result.Result)}
	}
	s.setTerms(result.Terms)
	s.Result, s.OnlyParty = result.Bytes(), ""
	s.addListeners([]agreement.Party{sender})
	s.publish(result.Reason)
	return nil
}

// mayReinstate refuses a key that others could have used to invent a result. That is any stolen key, and a retired one
// unless the last restore may have lost results that it signed.
func mayReinstate(tx *machine.Tx, chain keys.Chain, key keys.Public) error {
	i, e := chain.Index(key), currentEpoch(tx)
	switch {
	case i < chain.Stolen():
		return entries.Refusef(agreement.CodeSignature, "the result is signed by %s, a key of the hub that was stolen", key)
	case i == len(chain)-1:
		return nil
	}
	next := chain[i+1]
	if e.ID == 0 || next.At.Before(e.Backup.Time()) || !e.holding() && !tx.Now().Before(next.Until) {
		return entries.Refusef(agreement.CodeSignature, "the result is signed by %s, a key of the hub that is retired", key)
	}
	return nil
}
