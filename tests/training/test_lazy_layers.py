from tests.training.loop_runner import converted

MODEL = "nn.Sequential(nn.LazyConv1d(4, 1), nn.LazyBatchNorm1d(), nn.Flatten(), nn.LazyLinear(2))"


def test_an_optimizer_may_take_the_parameters_before_they_have_a_size(tmp_path):
    converted(f"""
        model = {MODEL}
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        model(draw(4, 3, 2))
        seeded(model)
        for _ in range(2):
            optimizer.zero_grad()
            F.mse_loss(model(draw(4, 3, 2)), draw(4, 2)).backward()
            optimizer.step()
        result = [model(draw(4, 3, 2)), model[3].in_features]
    """).assert_trains_the_same(tmp_path)


def test_the_first_batch_already_trains(tmp_path):
    port = converted("""
        model = nn.LazyLinear(1, bias=False)
        optimizer = torch.optim.SGD(model.parameters(), 1.0)
        x = torch.ones(1, 3)
        loss = model(x).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        result = round((loss - model(x).sum()).item(), 4)
    """)
    assert port.ported(tmp_path) == 3


def test_a_state_dict_gives_the_sizes(tmp_path):
    converted(f"""
        trained, fresh, x = {MODEL}, {MODEL}, draw(4, 3, 2)
        trained(x)
        fresh.load_state_dict(seeded(trained).state_dict())
        result = fresh(x)
    """).assert_trains_the_same(tmp_path)
