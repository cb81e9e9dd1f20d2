"""ST-GAN (Lin et al., CVPR 2018): networks that correct where a projected part lies on its background."""
