def test_a_model_from_a_checkpoint_is_cast_after_it_has_moved(ported):
    code = "def restore(saved, device):\n    return (saved.get('ema') or saved['model']).to(device).float()"
    assert "call_float(" in ported(code)


def test_a_moved_batch_keeps_the_plain_cast(ported):
    assert ported("def prepare(batch):\n    return batch['image'].cuda().float()").endswith(".float()")
