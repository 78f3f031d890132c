def test_a_kubectl_cell_shows_text_as_text_and_a_picture(lab):
    page = lab(
        'import kubeplace as kp\ncluster = kp.example("dedicated-gpu")\n%load_ext kubeplace',
        "%%kubectl cluster as tainted\nkubectl taint nodes cpu-2 team=data:NoSchedule\nkubectl run web --image=nginx\n"
        "kubectl get pods -A -o wide\nkubectl describe pod train -n ml\nkubectl get pod '<b>$a$'",
        "%%kubectl tainted\nkubectl drain cpu-1 --force\nkubectl get nodes",
    )
    first, second = (page.locator(".jp-OutputArea-output").nth(i) for i in range(2))
    second.locator("img").first.wait_for(state="attached")
    assert 'pods "<b>$a$" not found' in first.inner_text() and first.locator("img").count()
    assert "Ready,SchedulingDisabled" in second.inner_text()
