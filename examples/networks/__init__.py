"""Networks written in etlpy alone. In a checkout, after `pip install ".[examples]"`:

python -m examples.networks.digits mlp      trains on handwritten digits; or `cnn`
python -m examples.networks.resnet [IMAGE]  classifies a photograph with ResNet-18
python -m examples.networks.gpt2 [PROMPT]   continues a text with distilgpt2
"""
