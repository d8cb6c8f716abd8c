from tenuto.plugins.finish.check import Check as Check
